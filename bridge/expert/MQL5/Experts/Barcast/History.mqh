// What the broker's deals and working orders say. Both can lag behind the positions, or run ahead of them.

#define DAY_SECONDS 86400

struct Deal
{
   long ticket;
   long position;
   double lots;
   double price;
   bool opens;
   bool has_own_magic;
};

// The sum of one position's deals.
struct Story
{
   bool has_own_entry;
   bool has_other_entry;
   bool ends_with_own_order;
   long last_time;
   double closed_volume;
   double lots;
};

bool SelectDealsSince(const long since)
{
   long until = BrokerTime() + 7 * DAY_SECONDS;
   return HistorySelect((datetime)since, (datetime)until);
}

// Reads one of the selected deals. Returns false for one that is no trade, such as a deposit.
bool ReadDeal(const ulong ticket, Deal &deal)
{
   long type = HistoryDealGetInteger(ticket, DEAL_TYPE);
   if(ticket == 0 || (type != DEAL_TYPE_BUY && type != DEAL_TYPE_SELL))
      return false;
   long entry = HistoryDealGetInteger(ticket, DEAL_ENTRY);
   deal.ticket = (long)ticket;
   deal.position = HistoryDealGetInteger(ticket, DEAL_POSITION_ID);
   deal.lots = (type == DEAL_TYPE_BUY ? 1 : -1) * HistoryDealGetDouble(ticket, DEAL_VOLUME);
   deal.price = HistoryDealGetDouble(ticket, DEAL_PRICE);
   deal.opens = entry == DEAL_ENTRY_IN || entry == DEAL_ENTRY_INOUT;
   deal.has_own_magic = HistoryDealGetInteger(ticket, DEAL_MAGIC) == g_magic;
   return true;
}

// The side of the position that a deal opened or closed.
int PositionSideOf(const Deal &deal)
{
   return deal.opens ? SideOf(deal.lots) : -SideOf(deal.lots);
}

// A broker books these by closing a position and opening it again, in its own name.
bool IsReopening(const long reason)
{
   return reason == DEAL_REASON_ROLLOVER || reason == DEAL_REASON_VMARGIN || reason == DEAL_REASON_SPLIT
          || reason == DEAL_REASON_CORPORATE_ACTION;
}

bool ReadStory(const long position, Story &story)
{
   ZeroMemory(story);
   if(!HistorySelectByPosition((ulong)position))
      return false;
   int total = HistoryDealsTotal();
   for(int i = 0; i < total; i++)
   {
      Deal deal;
      ZeroMemory(deal);
      if(!ReadDeal(HistoryDealGetTicket(i), deal))
         continue;
      long reason = HistoryDealGetInteger((ulong)deal.ticket, DEAL_REASON);
      // A reversal keeps the position's identifier, and none of its lots.
      if(SideOf(story.lots) * SideOf(story.lots + deal.lots) < 0)
         story.has_other_entry = false;
      story.lots += deal.lots;
      story.last_time = Later(story.last_time, HistoryDealGetInteger((ulong)deal.ticket, DEAL_TIME));
      story.ends_with_own_order = deal.has_own_magic && !deal.opens && reason == DEAL_REASON_EXPERT;
      if(!deal.opens)
         story.closed_volume += MathAbs(deal.lots);
      else if(deal.has_own_magic)
         story.has_own_entry = true;
      else if(!IsReopening(reason))
         story.has_other_entry = true;
   }
   return true;
}

// Fills `deals` with those of the instance's positions on a symbol. Returns false if the terminal cannot say.
bool ReadOwnDeals(const string symbol, const long since, Deal &deals[])
{
   ArrayResize(deals, 0);
   if(!SelectDealsSince(since))
      return false;
   int total = HistoryDealsTotal();
   int count = 0;
   ArrayResize(deals, total);
   for(int i = 0; i < total; i++)
   {
      ulong ticket = HistoryDealGetTicket(i);
      if(HistoryDealGetString(ticket, DEAL_SYMBOL) == symbol && ReadDeal(ticket, deals[count]))
         count++;
   }
   // A close by hand has no magic number, so its position must say whose it is. Asking drops the list above.
   int kept = 0;
   for(int i = 0; i < count; i++)
   {
      Story story;
      ZeroMemory(story);
      if(!deals[i].has_own_magic && !deals[i].opens && !ReadStory(deals[i].position, story))
         return false;
      if(deals[i].has_own_magic || story.has_own_entry)
      {
         deals[kept] = deals[i];
         kept++;
      }
   }
   ArrayResize(deals, kept);
   return true;
}

// Whether one of the instance's orders is still working: a buy for side 1, a sell for -1, or any for 0.
bool HasWorkingOrder(const string symbol, const int side)
{
   int total = OrdersTotal();
   for(int i = 0; i < total; i++)
   {
      if(OrderGetTicket(i) == 0)
         return true; // the list has just changed, so it proves nothing
      if(OrderGetInteger(ORDER_MAGIC) != g_magic || OrderGetString(ORDER_SYMBOL) != symbol)
         continue;
      if(side == 0 || side == (OrderGetInteger(ORDER_TYPE) == ORDER_TYPE_BUY ? 1 : -1))
         return true;
   }
   return false;
}
